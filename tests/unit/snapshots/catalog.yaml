unreadable_catalog_entity:
- given:
    urn: urn:li:dataset:(urn:li:dataPlatform:snowflake,finance.ledger,PROD)
    why: forbidden
  says: urn:li:dataset:(urn:li:dataPlatform:snowflake,finance.ledger,PROD) (403 Forbidden)
- given:
    urn: urn:li:dataset:(urn:li:dataPlatform:snowflake,finance.ledger,PROD)
    why: malformed
  says: urn:li:dataset:(urn:li:dataPlatform:snowflake,finance.ledger,PROD) (malformed)
- given:
    urn: urn:li:dataset:(urn:li:dataPlatform:snowflake,finance.ledger,PROD)
    why: dangling
  says: urn:li:dataset:(urn:li:dataPlatform:snowflake,finance.ledger,PROD) (a dangling reference)
unreadable_catalog_aspect:
- given:
    urn: urn:li:dataset:(urn:li:dataPlatform:snowflake,finance.ledger,PROD)
    aspect: globalTags
  says: globalTags of urn:li:dataset:(urn:li:dataPlatform:snowflake,finance.ledger,PROD)
unreadable_catalog_query:
- given:
    urn: urn:li:query:load-ledger
  says: the text of urn:li:query:load-ledger
unreadable_catalog_column_lineage:
- given:
    urn: urn:li:dataset:(urn:li:dataPlatform:snowflake,finance.ledger,PROD)
  says: what declares the column lineage into urn:li:dataset:(urn:li:dataPlatform:snowflake,finance.ledger,PROD)
unreadable_catalog_unrecorded:
- given:
    urn: urn:li:dataset:(urn:li:dataPlatform:snowflake,finance.ledger,PROD)
  says: all that depends on urn:li:dataset:(urn:li:dataPlatform:snowflake,finance.ledger,PROD) (the recording
    was made for another change)
unreadable_catalog_search:
- given:
    kind: query
  says: the query search (403 Forbidden)
unreadable_catalog_search_results:
- given:
    kind: dataset
  says: all of the dataset search (it gave fewer than it counted)
unreadable_catalog_relationships:
- given:
    kinds:
    - Consumes
    - DownstreamOf
  says: the Consumes, DownstreamOf relationships (403 Forbidden)
unreadable_catalog_relationship_pages:
- given:
    kinds:
    - Asserts
    why: unfiltered
  says: all of the Asserts relationships (the server did not keep to the filter)
- given:
    kinds:
    - Asserts
    why: shifting
  says: all of the Asserts relationships (the pages kept shifting)
- given:
    kinds:
    - Asserts
    why: truncated
  says: all of the Asserts relationships (a page was cut short)
unreadable_catalog_urn_on_neo4j:
- given:
    urn: urn:li:corpGroup:corp\team
  says: the relationships of urn:li:corpGroup:corp\team (on Neo4j, DataHub cannot look up a URN that contains
    a double quote or a backslash)
unreadable_catalog_unindexed_dataset:
- given:
    urn: urn:li:dataset:(urn:li:dataPlatform:snowflake,finance.ledger,PROD)
  says: the search index, which does not show urn:li:dataset:(urn:li:dataPlatform:snowflake,finance.ledger,PROD)
    yet
unreadable_catalog_unindexed_lineage:
- given:
    urn: urn:li:dataset:(urn:li:dataPlatform:snowflake,finance.ledger,PROD)
  says: all lineage (the index does not show that of urn:li:dataset:(urn:li:dataPlatform:snowflake,finance.ledger,PROD)).
    If this lasts, run DataHub's RestoreIndices job
unreadable_catalog_queued:
- says: recently ingested metadata (it waits to be stored)
unreadable_catalog_index_behind:
- says: recently written metadata (the index is behind the change log)
unreadable_catalog_lag:
- given:
    why: forbidden
  says: how far the index is behind (403 Forbidden), so a new consumer may be missing. Grant the token's
    user DataHub's platform privilege Manage System Operations
- given:
    why: no_offsets
  says: how far the index is behind (the server gave no offsets), so a new consumer may be missing. See
    that the server reaches Kafka, and that no proxy hides /openapi/operations
