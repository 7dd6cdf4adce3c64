SELECT query_to_xml(source, true, false, '') FROM cinema.feeds;
