"""A file for each migration tool."""

from rehearsal_pipeline.migration_tools.known.atlas import Atlas
from rehearsal_pipeline.migration_tools.known.dbmate import Dbmate
from rehearsal_pipeline.migration_tools.known.diesel import Diesel
from rehearsal_pipeline.migration_tools.known.drizzle import Drizzle
from rehearsal_pipeline.migration_tools.known.flyway import Flyway
from rehearsal_pipeline.migration_tools.known.golang_migrate import GolangMigrate
from rehearsal_pipeline.migration_tools.known.goose import Goose
from rehearsal_pipeline.migration_tools.known.liquibase import Liquibase
from rehearsal_pipeline.migration_tools.known.node_pg_migrate import NodePgMigrate
from rehearsal_pipeline.migration_tools.known.prisma import Prisma
from rehearsal_pipeline.migration_tools.known.sql_migrate import SqlMigrate
from rehearsal_pipeline.migration_tools.known.sqlx import Sqlx
from rehearsal_pipeline.migration_tools.known.supabase import Supabase
from rehearsal_pipeline.migration_tools.known.tern import Tern
from rehearsal_pipeline.migration_tools.tool import Tool

# Of two that fit equally and give the same result, the earlier is reported.
TOOLS: tuple[type[Tool], ...] = (
    Flyway,
    Liquibase,
    GolangMigrate,
    Goose,
    Dbmate,
    SqlMigrate,
    Diesel,
    Sqlx,
    Prisma,
    Drizzle,
    Supabase,
    Atlas,
    NodePgMigrate,
    Tern,
)
