SELECT s.site, cardinality(s.colonies) AS hives FROM apiary.by_site s ORDER BY s.site;
