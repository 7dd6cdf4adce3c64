unreadable_mcp_index:
- says: whether DataHub showed every consumer. Its MCP server cannot tell how far the index is behind,
    takes lineage from a cache, and may search through a default view. Have an owner resolve the review,
    or give DataHub's own URL as the catalog
unreadable_mcp_members:
- given:
    group: urn:li:corpGroup:checkout
  says: the members of urn:li:corpGroup:checkout (DataHub's MCP server does not name them), so none of
    them can sign for it
unreadable_mcp_kind:
- given:
    kind: corpUserStatus
  says: whether an owner is suspended (DataHub's MCP server has no tool for that)
- given:
    kind: deprecation
  says: any deprecation (DataHub's MCP server has no tool for that)
unreadable_mcp_reply:
- given:
    what: downstreams
    about: urn:li:dataset:(urn:li:dataPlatform:postgres,store.shop.orders,PROD)
    why: fewer
  says: all that reads urn:li:dataset:(urn:li:dataPlatform:postgres,store.shop.orders,PROD) (DataHub's
    MCP server gave fewer than it counted)
- given:
    what: upstreamLineage
    about: urn:li:dataset:(urn:li:dataPlatform:snowflake,finance.ledger,PROD)
    why: too_long
  says: the upstreamLineage of urn:li:dataset:(urn:li:dataPlatform:snowflake,finance.ledger,PROD) (DataHub's
    MCP server cut it short)
- given:
    what: documents
    about: urn:li:dataset:(urn:li:dataPlatform:postgres,store.shop.orders,PROD)
    why: incomplete
  says: the documents of urn:li:dataset:(urn:li:dataPlatform:postgres,store.shop.orders,PROD) (DataHub's
    MCP server left out a part of its reply)
- given:
    what: entity
    about: urn:li:dashboard:(looker,revenue)
    why: error
  says: urn:li:dashboard:(looker,revenue) (DataHub's MCP server answered with an error)
- given:
    what: sql
    about: urn:li:query:load-daily-revenue
    why: too_long
  says: the SQL of urn:li:query:load-daily-revenue (DataHub's MCP server cut it short)
- given:
    what: datasets
    about: postgres
    why: fewer
  says: the datasets of postgres (DataHub's MCP server gave fewer than it counted)
