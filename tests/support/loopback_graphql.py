"""The loopback DataHub, with the routes that DataHub's MCP server calls.

It follows DataHub 1.6's resolvers, traps included: lineage is cached and leaves out what the search
index lacks, a chart's `consumesField` is no lineage, a search goes through the default view, only
searchable fields can be filtered on, and the search for documents hides some of them.
"""

import re
from urllib.parse import unquote

from datahub.metadata.schema_classes import ASPECT_NAME_MAP

from support.graphql_selection import execute
from support.loopback_datahub import LoopbackDataHub, follow, kind_of

TYPES = {
    "assertion": ("Assertion", "ASSERTION"),
    "chart": ("Chart", "CHART"),
    "corpGroup": ("CorpGroup", "CORP_GROUP"),
    "corpuser": ("CorpUser", "CORP_USER"),
    "dashboard": ("Dashboard", "DASHBOARD"),
    "dataJob": ("DataJob", "DATA_JOB"),
    "dataset": ("Dataset", "DATASET"),
    "document": ("Document", "DOCUMENT"),
    "domain": ("Domain", "DOMAIN"),
    "glossaryTerm": ("GlossaryTerm", "GLOSSARY_TERM"),
    "mlFeature": ("MLFeature", "MLFEATURE"),
    "mlModel": ("MLModel", "MLMODEL"),
    "query": ("QueryEntity", "QUERY"),
    "schemaField": ("SchemaFieldEntity", "SCHEMA_FIELD"),
    "tag": ("Tag", "TAG"),
}
# For each type: the aspect behind `properties`, and its field for the name.
PROPERTIES = {
    "chart": ("chartInfo", "title"),
    "dashboard": ("dashboardInfo", "title"),
    "dataJob": ("dataJobInfo", "name"),
    "dataset": ("datasetProperties", "name"),
    "domain": ("domainProperties", "name"),
    "glossaryTerm": ("glossaryTermInfo", "name"),
    "tag": ("tagProperties", "name"),
}
LINEAGE = ("DownstreamOf", "Consumes", "Contains", "DashboardContainsDashboard", "DerivedFrom")
VIEW = "urn:li:dataHubView:default"


class Denied(Exception):
    pass


def parent_and_path(urn):
    found = re.fullmatch(r"urn:li:schemaField:\((.*),([^,]*)\)", urn)
    return (found[1], unquote(found[2])) if found else (urn, None)


class LoopbackGraphQL(LoopbackDataHub):
    def __init__(self):
        self.forget()

    def forget(self):
        """Start again empty, at the same address."""
        super().__init__()
        self.result_limits = {}  # by field of the query: none beyond this many is given
        self.failing = set()  # fields whose resolvers throw
        self.nulled = set()  # fields that come back null, with no error
        self.hidden_by_view = set()
        self.has_expired_token = False
        self._lineage_cache = {}
        self._links = None

    def load(self, proposals):
        super().load(proposals)
        self._links = None

    def expire_lineage_cache(self):
        self._lineage_cache = {}

    def answer(self, path, query, body):
        if self.has_expired_token:
            return 401, {"status": 401, "error": "Unauthorized", "path": path}
        if path == "/api/graphql":
            return 200, self._graphql(body)
        if path.startswith("/aspects/"):
            return self._key_aspect(unquote(path.removeprefix("/aspects/")), query["aspect"][0])
        return super().answer(path, query, body)

    def _key_aspect(self, urn, name):
        """Its content is of no matter to those who ask, so each field has a filler."""
        if urn in self.forbidden:
            return 403, {"status": 403}
        if urn not in self.stored:
            return 404, {"status": 404}
        schema = ASPECT_NAME_MAP[name].RECORD_SCHEMA
        key = {field.name: "PROD" for field in schema.fields}
        return 200, {"version": 0, "aspect": {schema.fullname.replace(".pegasus2avro", ""): key}}

    def _batch_get(self, body):
        """With the version of each aspect. No earlier one is kept."""

        def is_current(asked):
            return asked.get("headers", {}).get("If-Version-Match", "0") == "0"

        current = [{n: a for n, a in i.items() if n == "urn" or is_current(a)} for i in body]
        status, entities = super()._batch_get(current)
        for entity in entities if status == 200 else ():
            for name in entity.keys() - {"urn"}:
                stamp = entity[name].get("systemMetadata", {}) | {"version": "1"}
                entity[name] = entity[name] | {"systemMetadata": stamp}
        return status, entities

    def root(self):
        return self._faulty(
            {
                "me": {"corpUser": {"urn": "urn:li:corpuser:me", "username": "me", "exists": True}},
                "globalViewsSettings": {"defaultView": VIEW},
                "entity": self._described,
                "listQueries": self._list_queries,
                "searchAcrossEntities": self._search_entities,
                "searchAcrossLineage": self._search_lineage,
            }
        )

    def _graphql(self, body):
        try:
            asked = body["query"], body.get("operationName"), body.get("variables") or {}
            return {"data": execute(self.root(), *asked)}
        except Denied:
            error = {"message": f"Unauthorized: {self.token}", "extensions": {"code": 403}}
            return {"data": None, "errors": [error]}

    def _faulty(self, fields):
        def refuse(**_):
            raise Denied

        failing = dict.fromkeys(fields.keys() & self.failing, refuse)
        return fields | failing | dict.fromkeys(fields.keys() & self.nulled)

    def _value(self, urn, name):
        return self.stored.get(urn, {}).get(name, {}).get("value")

    def _described(self, urn):
        kind = kind_of(urn)
        type_name, entity_type = TYPES[kind]
        entity = {"__typename": type_name, "urn": urn, "type": entity_type}
        if kind in PROPERTIES and (info := self._value(urn, PROPERTIES[kind][0])):
            name = info.get(PROPERTIES[kind][1]) or urn.split(":")[-1]
            entity["properties"] = {"name": name, "description": info.get("description")}
        own = getattr(self, f"_of_{entity_type.lower()}", None)
        return self._faulty(entity | (own(urn) if own else {}))

    def _of_dataset(self, urn):
        schema, view = self._value(urn, "schemaMetadata"), self._value(urn, "viewProperties")
        columns = [
            {name: field.get(name) for name in ("fieldPath", "nativeDataType", "description")}
            | {name: field.get(name, False) for name in ("nullable", "isPartOfKey")}
            for field in follow(schema, "fields")
        ]
        return {
            "schemaMetadata": schema and self._faulty({"fields": columns}),
            "viewProperties": view
            and self._faulty({"materialized": view["materialized"], "logic": view["viewLogic"]}),
            "subTypes": self._value(urn, "subTypes"),
            "health": lambda: self._health(urn),
            "relatedDocuments": lambda input: self._related_documents(urn, input),
        }

    def _health(self, urn):
        assertions = [source for _, source, _ in self._between(["Asserts"], None, {urn})]
        results = {
            a: follow(self._value(a, "assertionRunEvent"), "result.type") for a in assertions
        }
        if not any(results.values()):
            return []
        failing = [assertion for assertion, result in results.items() if result == ["FAILURE"]]
        return [{"type": "ASSERTIONS", "status": "FAIL" if failing else "PASS", "causes": failing}]

    def _of_schema_field(self, urn):
        parent, path = parent_and_path(urn)
        return {"fieldPath": path, "parent": lambda: self._described(parent)}

    def _of_corp_user(self, urn):
        info = self._value(urn, "corpUserInfo")
        return {"properties": info and {"active": info["active"], "email": info.get("email")}}

    def _of_corp_group(self, urn):
        def relationships(input):
            return {"total": len(self._between(input["types"], None, {urn}))}

        return {"relationships": relationships}

    def _of_query(self, urn):
        properties = self._value(urn, "queryProperties")
        platforms = follow(self._value(urn, "dataPlatformInstance"), "platform")
        subjects = follow(self._value(urn, "querySubjects"), "subjects.entity")
        return {
            "properties": properties
            and {"name": properties.get("name"), "statement": properties["statement"]},
            "platform": {"urn": platforms[0]} if platforms else None,
            "subjects": [{"dataset": {"urn": parent_and_path(s)[0]}} for s in subjects],
        }

    def _of_document(self, urn):
        kinds = follow(self._value(urn, "subTypes"), "typeNames")
        title = self._value(urn, "documentInfo").get("title")
        return {"info": {"title": title}, "subType": kinds[0] if kinds else None}

    def _of_assertion(self, urn):
        info = self._value(urn, "assertionInfo")
        fields = [{"urn": field} for field in follow(info, "datasetAssertion.fields")]
        on = {"fields": fields}
        return {"info": {"description": info.get("description"), "datasetAssertion": on}}

    def _searchable(self, urn, field):
        aspects = self.indexed[urn]
        if field == "_entityType":
            return [TYPES.get(kind_of(urn), ("", ""))[1]]
        if field == "removed":
            return ["true"] if follow(aspects, "status.removed") else []
        if field == "platform.keyword":
            return [urn.split(",")[0].partition("(")[2]]
        paths = {
            "entities": "querySubjects.subjects.entity",
            "siblings": "siblings.siblings",
            "relatedAssets": "documentInfo.relatedAssets.asset",
        }
        return follow(aspects, paths[field]) if field in paths else []

    def _matching(self, types, alternatives):
        def holds(urn, rule):
            is_equal = not set(rule["values"]).isdisjoint(self._searchable(urn, rule["field"]))
            return is_equal != bool(rule.get("negated"))

        return [
            urn
            for urn in sorted(self.indexed)
            if self._searchable(urn, "_entityType")[0] in types
            and not self._searchable(urn, "removed")
            and any(all(holds(urn, rule) for rule in each["and"]) for each in alternatives)
        ]

    def _paged(self, field, items, asked):
        start = asked.get("start", 0)
        page = items[: self.result_limits.get(field)][start : start + asked["count"]]
        return self._faulty({"start": start, "count": asked["count"], "total": len(items)}), page

    def _list_queries(self, input):
        counts, page = self._paged(
            "listQueries", self._matching(["QUERY"], input["orFilters"]), input
        )
        return counts | {"queries": [self._described(urn) for urn in page]}

    def _search_entities(self, input):
        found = self._matching(input["types"], input["orFilters"] or [{"and": []}])
        # A document may be meant to be found only from its assets.
        settings = {urn: self.indexed[urn].get("documentSettings", {}) for urn in found}
        found = [urn for urn in found if settings[urn].get("showInGlobalContext", True)]
        if input.get("viewUrn") == VIEW:
            found = [urn for urn in found if urn not in self.hidden_by_view]
        counts, page = self._paged("searchAcrossEntities", found, input)
        return counts | {"searchResults": [{"entity": self._described(urn)} for urn in page]}

    def _related_documents(self, urn, asked):
        related = [{"and": [{"field": "relatedAssets", "values": [urn]}]}]
        counts, page = self._paged("relatedDocuments", self._matching(["DOCUMENT"], related), asked)
        return counts | {"documents": [self._described(document) for document in page]}

    def _lineage(self):
        """For each entity or field and direction, the paths to its neighbours."""
        if self._links is None:
            pairs = [(to, source) for _, source, to in self._between(LINEAGE, None, None)]
            pairs += [(job, made) for _, job, made in self._between(["Produces"], None, None)]
            links = {}
            for above, below in pairs:
                links.setdefault((above, "DOWNSTREAM"), set()).add(below)
                links.setdefault((below, "UPSTREAM"), set()).add(above)
            # A job is a neighbour, too, of the fields that it links.
            for job, aspects in self.indexed.items():
                for link in follow(aspects, "dataJobInputOutput.fineGrainedLineages"):
                    for ends, direction in (
                        ("upstreams", "DOWNSTREAM"),
                        ("downstreams", "UPSTREAM"),
                    ):
                        for field in follow(link, ends):
                            links.setdefault((field, direction), set()).add(job)
            self._links = links
        return self._links

    def _search_lineage(self, input):
        [rules] = [each["and"] for each in input["orFilters"]]
        assert [rule["values"] for rule in rules if rule["field"] == "degree"] == [["1"]]
        key = input["urn"], input["direction"]
        if key not in self._lineage_cache or input["searchFlags"].get("skipCache"):
            self._lineage_cache[key] = sorted(self._lineage().get(key, ()))
        ends = {}  # fields are grouped under their parents
        for end in self._lineage_cache[key]:
            parent, _ = parent_and_path(end)
            if parent in self.indexed and not self._searchable(parent, "removed"):
                ends.setdefault(parent, []).append(end)
        counts, page = self._paged("searchAcrossLineage", sorted(ends), input)
        results = [
            {
                "entity": self._described(urn),
                "degree": 1,
                "paths": [{"path": list(map(self._described, (key[0], e)))} for e in ends[urn]],
            }
            for urn in page
        ]
        return counts | {"searchResults": results}
