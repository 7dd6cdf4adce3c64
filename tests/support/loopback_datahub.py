"""A stand-in for DataHub 1.6's metadata service, on loopback, for the real SDK to talk to.

It follows DataHub's source and its published API tests, traps included: batch reads leave out
entities with no asked aspect, one forbidden URN fails a batch, soft-deleted entities keep their
edges, hard-deleted ones leave some, a full last page is followed by an empty one, and indexes can
trail the stored aspects. It shares no code with the product's own reading of aspects.

With `graph = "neo4j"`, it scrolls relationships as Neo4jGraphService does. With a `transport`, it
reports lag as the servers after 1.6.0 do, in MessagingOperationsController.
"""

import base64
import io
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from urllib.parse import parse_qs, urlsplit

import fastavro

CHANGE_LOG_SCHEMA = json.loads(
    (files("datahub") / "metadata/schemas/MetadataChangeLog.avsc").read_text()
)
BATCH_PARAMETERS = {"proposals", "async"}
# For each aspect: the relationship, and the path to its destinations.
RELATIONSHIPS = {
    "upstreamLineage": [
        ("DownstreamOf", "upstreams.dataset"),
        ("DownstreamOf", "fineGrainedLineages.upstreams"),
    ],
    "inputFields": [("consumesField", "fields.schemaFieldUrn")],
    "dataJobInputOutput": [
        ("Consumes", "inputDatasets"),
        ("Consumes", "inputDatasetEdges.destinationUrn"),
        ("Consumes", "inputDatasetFields"),
        ("DownstreamOf", "inputDatajobs"),
        ("DownstreamOf", "inputDatajobEdges.destinationUrn"),
        ("Produces", "outputDatasets"),
        ("Produces", "outputDatasetEdges.destinationUrn"),
    ],
    "chartInfo": [("Consumes", "inputs.string"), ("Consumes", "inputEdges.destinationUrn")],
    "dashboardInfo": [
        ("Contains", "charts"),
        ("DashboardContainsDashboard", "dashboards.destinationUrn"),
        ("Contains", "chartEdges.destinationUrn"),
        ("Consumes", "datasets"),
        ("Consumes", "datasetEdges.destinationUrn"),
    ],
    "mlFeatureProperties": [("DerivedFrom", "sources")],
    "mlPrimaryKeyProperties": [("DerivedFrom", "sources")],
    "mlFeatureTableProperties": [("Contains", "mlFeatures")],
    "mlModelProperties": [("Consumes", "mlFeatures")],
    "assertionInfo": [("Asserts", "datasetAssertion.dataset")],
    "documentInfo": [("RelatedAsset", "relatedAssets.asset")],
    "groupMembership": [("IsMemberOfGroup", "groups")],
    "nativeGroupMembership": [("IsMemberOfNativeGroup", "nativeGroups")],
}
KEYS = {
    "dataset": lambda key: {
        "platform": key.split(",")[0][1:],
        "name": key.split(",")[1],
        "origin": "PROD",
    },
    "query": lambda key: {"id": key},
    "dataPlatform": lambda key: {"platformName": key},
}


def follow(value, path):
    found = [value]
    for name in path.split("."):
        parts = [item.get(name) if isinstance(item, dict) else item for item in found]
        found = [x for part in parts if part for x in (part if isinstance(part, list) else [part])]
    return found


def edges_from(urn, aspects):
    for name, value in aspects.items():
        for kind, path in RELATIONSHIPS.get(name, []):
            yield from ((kind, urn, destination) for destination in follow(value, path))
        for link in value.get("fineGrainedLineages") or []:
            for source in link.get("downstreams") or []:
                yield from (("DownstreamOf", source, up) for up in link.get("upstreams") or [])
        for field in follow(value, "fields") if name == "inputFields" else []:
            for path in follow(field, "schemaField.fieldPath"):
                yield "DownstreamOf", f"urn:li:schemaField:({urn},{path})", field["schemaFieldUrn"]


def kind_of(urn):
    return urn.split(":")[2]


def matches(criteria_filter, values_of):
    # The outer list is called `and`, and is an OR.
    return not criteria_filter or any(
        all(set(c["values"]) & set(values_of(c["field"])) for c in group["criteria"])
        for group in criteria_filter["and"]
    )


class CypherError(Exception):
    pass


def cypher_string(urn_filter):
    """The one URN that Neo4j looks for: the filter's first, pasted between double quotes."""
    if len(urn_filter["and"]) > 1:
        raise CypherError("no disjunctions")
    pasted = follow(urn_filter, "and.criteria.values")[0]
    if not re.fullmatch(r'([^"\\]|\\.)*', pasted):
        raise CypherError("syntax")
    escapes = dict(zip("tbnrf", "\t\b\n\r\f", strict=True))
    return re.sub(r"\\(.)", lambda found: escapes.get(found[1], found[1]), pasted)


class LoopbackDataHub:
    token = "a-token-that-must-not-leak"

    def __init__(self):
        self.stored, self.indexed, self.events, self.requests = {}, {}, [], []
        self.version, self.page_limit = "v1.6.0", 5000
        self.forbidden = set()  # URNs, or paths
        self.unindexed = None  # set to a list to hold writes back from the indexes
        self.queued = []  # proposals that were taken asynchronously, and are not stored yet
        self.faults = []  # functions of the path that may return a status, or "drop" the reply
        self.loses_writes = self.cuts_pages = False
        self.graph = "elasticsearch"
        self.reorders = False  # Neo4j promises no order, so each page may come from another
        self.tracks_status = False  # Elasticsearch's graphStatusEnabled
        self.uneditable = set()  # entity types on which the token lacks Edit Entity
        self.transport = None  # "kafka" or "pgqueue"
        self.ahead_by = None  # a pgqueue consumer that is past the end of its log takes nothing
        self._edges = None
        self._left_behind = set()  # edges that outlived the entity that declared them

    def __enter__(self):
        hub = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                url, length = urlsplit(self.path), int(self.headers.get("Content-Length", 0))
                body = json.loads(self.rfile.read(length) or "null")
                hub.requests.append(url.path)
                fault = next(filter(None, (fault(url.path) for fault in hub.faults)), None)
                is_open = url.path.startswith(("/config", "/schema-registry"))
                if not is_open and self.headers.get("Authorization") != f"Bearer {hub.token}":
                    fault = 401
                status, reply = (
                    (fault, {"error": dict(self.headers)})
                    if isinstance(fault, int)
                    else hub.answer(url.path, parse_qs(url.query), body)
                )
                if fault != "drop":
                    data = json.dumps(reply).encode()
                    self.send_response(status)
                    self.send_header("Content-Type", "application/json")
                    self.send_header("Content-Length", str(len(data)))
                    self.end_headers()
                    self.wfile.write(data)

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def take_over(self, project):
        """Serve the project's catalog files in their place, with Rehearsal's own writes last."""
        files = sorted(project.root.glob("catalog/*.json"))
        for path in sorted(files, key=lambda path: path.name.endswith(".rehearsal.json")):
            self.load(json.loads(path.read_text()))
        project.edit("rehearsal.toml", 'catalog = "catalog"', f'catalog = "{self.url}"')
        return project

    def load(self, proposals):
        for proposal in proposals:
            aspect = proposal["aspect"]
            value = aspect["json"] if "json" in aspect else json.loads(aspect["value"])
            urn, name = proposal["entityUrn"], proposal["aspectName"]
            previous = self.stored.get(urn, {}).get(name, {}).get("value")
            if proposal["changeType"] == "PATCH":
                # The path holds one part for each of the array's keys, in their order.
                at = 2 + value["arrayPrimaryKeys"]["tags"].index("tag")
                named = {operation["path"].split("/")[at] for operation in value["patch"]}
                kept = [t for t in (previous or {}).get("tags", []) if t["tag"] not in named]
                value = {"tags": kept + [o["value"] for o in value["patch"] if o["op"] == "add"]}
            stamp = {"lastObserved": int(time.time() * 1000), "runId": "loopback"}
            self.stored.setdefault(urn, {})[name] = {"value": value, "systemMetadata": stamp}
            if value != previous:
                self.events.append((urn, name, previous, value))
            if self.unindexed is None:
                self.indexed.setdefault(urn, {})[name], self._edges = value, None
            else:
                self.unindexed.append(urn)

    def hard_delete(self, urn):
        """As the graph services' removeNode: edges between fields have the entity at neither end.

        Elasticsearch also removes those whose lifecycle owner it is, and inputFields' have none.
        """
        aspects = self.indexed.pop(urn)
        del self.stored[urn]
        if self.graph != "neo4j":
            aspects = {name: value for name, value in aspects.items() if name == "inputFields"}
        self._left_behind |= {edge for edge in edges_from(urn, aspects) if urn not in edge}
        self._edges = None

    def event(self, index):
        urn, name, previous, value = self.events[index]

        def generic(content):
            data = json.dumps(content, ensure_ascii=False).encode()
            return content and {"value": data, "contentType": "application/json"}

        return {
            "entityType": kind_of(urn),
            "entityUrn": urn,
            "changeType": "UPSERT",
            "aspectName": name,
            "aspect": generic(value),
            "previousAspectValue": generic(previous),
        }

    def answer(self, path, query, body):
        if path in self.forbidden:
            return 403, {"error": "unauthorized"}
        if path == "/config":
            return 200, {
                "noCode": "true",
                "versions": {"acryldata/datahub": {"version": self.version}},
            }
        if path.endswith("/batchGet"):
            return self._batch_get(body)
        if path == "/openapi/v3/relationship/scroll":
            return self._relationships(query, body)
        if path == "/openapi/v3/entity/scroll":
            return self._search(query, body)
        if path == "/aspects" and query["action"] == ["ingestProposalBatch"]:
            assert body.keys() <= BATCH_PARAMETERS
            if any(p["entityType"] in self.uneditable for p in body["proposals"]):
                return 403, {"status": 403, "message": "User is unauthorized to modify entity"}
            self.load([] if self.loses_writes else body["proposals"])
            return 200, {"value": "success"}
        if path == "/openapi/v1/events/poll":
            return self._poll(query)
        route = re.fullmatch(r"/openapi/operations/kafka/(mc[lp])/consumer/offsets", path)
        if route and self.transport != "pgqueue":
            return 200, self._offsets(route[1])
        route = re.fullmatch(r"/openapi/operations/messaging/(mc[lp])/consumer/lag", path)
        if route and self.transport:
            return 200, {"transport": self.transport, "consumerGroups": self._offsets(route[1])}
        if path == "/schema-registry/api/schemas/ids/1":
            return 200, {"schema": json.dumps(CHANGE_LOG_SCHEMA)}
        return 404, {}

    def _offsets(self, topic):
        if topic == "mcl":
            group, name = "generic-mae-consumer-job-client", "MetadataChangeLog_Versioned_v1"
            lag = len(self.unindexed or [])
            partition = {"offset": len(self.events) - lag, "lag": lag}
            if self.ahead_by:
                partition = {"offset": len(self.events) + self.ahead_by, "lag": 0}
                partition |= {"aheadBy": self.ahead_by, "metadata": "STUCK_AHEAD"}
        else:
            group, name = "generic-mce-consumer-job-client", "MetadataChangeProposal_v1"
            partition = {"offset": 0, "lag": len(self.queued)}
            if not self.queued and self.transport != "pgqueue":  # Kafka has no offset committed
                return {group: {}} if self.transport else {}
        return {group: {name: {"partitions": {"0": partition}}}}

    def _entity(self, urn, names, *, stamps):
        kind, aspects = kind_of(urn), dict(self.stored.get(urn, {}))
        if aspects and kind in KEYS:
            aspects[f"{kind}Key"] = {"value": KEYS[kind](urn.split(":", 3)[3])}
        elif aspects:
            aspects.setdefault("status", {"value": {"removed": False}})  # in place of its key
        return {
            name: aspect if stamps else {"value": aspect["value"]}
            for name, aspect in aspects.items()
            if name in names or not names
        }

    def _batch_get(self, body):
        if any(item["urn"] in self.forbidden for item in body):
            return 403, {"error": "unauthorized"}
        found = (
            (item["urn"], self._entity(item["urn"], item.keys(), stamps=True)) for item in body
        )
        return 200, [{"urn": urn, **aspects} for urn, aspects in found if aspects]

    def _page(self, items, query):
        count = min(int(query.get("count", [10])[0]), self.page_limit)
        start = int(query.get("scrollId", [0])[0])
        page = items[start : start + count]
        return page, str(start + count) if len(page) == count and not self.cuts_pages else None

    def _all_edges(self):
        yield from self._left_behind
        for urn, aspects in self.indexed.items():
            yield from edges_from(urn, aspects)

    def _between(self, kinds, sources, destinations):
        self._edges = self._edges or sorted(self._all_edges())
        return [
            (kind, source, destination)
            for kind, source, destination in self._edges
            if (destinations is None or destination in destinations)
            and (sources is None or source in sources)
            and kind in kinds
        ]

    def _is_hidden(self, _, source, destination):
        """If either end is soft-deleted, or the query that the link names."""
        links = follow(self.indexed.get(source, {}).get("upstreamLineage"), "upstreams")
        via = [link.get("query") for link in links if link["dataset"] == destination]
        involved = (self.indexed.get(urn, {}) for urn in (source, destination, *via))
        return any(follow(aspects, "status.removed") for aspects in involved)

    def _from_elasticsearch(self, query, filters):
        ends = (found and set(follow(found, "and.criteria.values")) for found in filters)
        found = self._between(query["relationshipTypes"], *ends)
        if self.tracks_status and query.get("includeSoftDelete") != ["true"]:
            found = [edge for edge in found if not self._is_hidden(*edge)]
        return self._page(found, query)

    def _from_neo4j(self, query, filters):
        ends = (found and {cypher_string(found)} for found in filters)
        found = list(dict.fromkeys(self._between(query["relationshipTypes"], *ends)))  # by MERGE
        offset = 0
        if "scrollId" in query:
            offset = int(json.loads(base64.b64decode(query["scrollId"][0]))["pitId"])
        if self.reorders and offset:
            found.reverse()
        page, after = self._page(found, query | {"scrollId": [offset]})
        wrapper = json.dumps({"sort": None, "pitId": after, "expirationTime": 0})
        # The query returns "dest, src", which are then taken for source and destination.
        swapped = [(kind, destination, source) for kind, source, destination in page]
        return swapped, after and base64.b64encode(wrapper.encode()).decode()

    def _relationships(self, query, body):
        assert query.get("direction", ["OUTGOING"]) == ["OUTGOING"]
        scroll = self._from_neo4j if self.graph == "neo4j" else self._from_elasticsearch
        try:
            page, scroll_id = scroll(
                query, [body.get("sourceFilter"), body.get("destinationFilter")]
            )
        except CypherError as error:
            return 500, {"error": str(error)}
        if any(urn in self.forbidden for _, *ends in page for urn in ends):
            return 403, {"error": "unauthorized"}
        results = [
            {
                "relationshipType": kind,
                "source": {"urn": source, "entityType": kind_of(source)},
                "destination": {"urn": destination, "entityType": kind_of(destination)},
            }
            for kind, source, destination in page
        ]
        return 200, {"scrollId": scroll_id, "results": results}

    def _search(self, query, body):
        def searchable(urn):
            aspects = self.indexed[urn]
            return {
                "platform": [urn.split(",")[0].partition("(")[2]],
                "entities": follow(aspects.get("querySubjects"), "subjects.entity"),
                "name": follow(aspects.get("dataPlatformInfo"), "name"),
            }.get

        found = [
            urn
            for urn in sorted(self.indexed)
            if kind_of(urn) in body["entities"]
            and not self.indexed[urn].get("status", {}).get("removed")
            and matches(body.get("filter"), searchable(urn))
        ]
        page, scroll_id = self._page(found, query)
        entities = [
            {"urn": urn, **self._entity(urn, body["aspects"], stamps=False)} for urn in page
        ]
        return 200, {"scrollId": scroll_id, "entities": entities, "totalCount": len(found)}

    def _poll(self, query):
        start = int(query.get("offsetId", [len(self.events)])[0])
        events = []
        for index in range(start, min(len(self.events), start + int(query["limit"][0]))):
            text = io.StringIO()
            fastavro.json_writer(
                text, fastavro.parse_schema(CHANGE_LOG_SCHEMA), [self.event(index)]
            )
            events.append({"contentType": "application/json", "value": text.getvalue()})
        return 200, {"offsetId": str(start + len(events)), "count": len(events), "events": events}
