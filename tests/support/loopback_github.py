"""A stand-in for one repository on GitHub, with the same helpers as `gitea.Repository`.

Each REST request and each successful answer is checked against GitHub's published description.
What a request does is our reading of GitHub's documentation.
"""

import hashlib
import json
import re
import threading
import time
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

from support.github_description import VERSION, operation

_OPERATIONS = (
    *("repos.get", "repos.compare_commits"),
    *("git.get_ref", "git.get_commit", "git.get_tree"),
    *("git.create_tree", "git.create_commit", "git.create_ref"),
    *("pulls.list", "pulls.get", "pulls.create", "pulls.update", "pulls.merge"),
)


class Answer(Exception):
    def __init__(self, status, message="", headers=None, **more):
        self.reply = status, {"message": message, **more}, headers or {}


def _sha(kind, text):
    data = text.encode()
    return hashlib.sha1(f"{kind} {len(data)}\0".encode() + data).hexdigest()


class LoopbackGitHub:
    name, token = "acme/shop", "ghp_onlyForLoopback"

    def __init__(self):
        self.trees, self.commits, self.refs, self._pulls = {}, {}, {}, []
        self.requests, self.violations = [], []
        self.before = {}  # by operation: Answers to give, or functions to run, one for each request
        self.prefix, self.page_size, self.has_drafts = "", 100, True
        self.allows = {"allow_merge_commit": True}
        self.requires_linear_history = False
        self.clock, self._written_at = time.time, []
        self.next_link = None
        self.refs["main"] = self._commit(self._tree({}), [], "Start")
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.github = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        assert not self.violations, self.violations[0]

    # As a person on the team sees it.

    def commit(self, files, branch="main", message="Edit", new_branch=None, mode="100644"):
        parent = self.refs[branch]
        tree = self._tree(self.files(parent) | {path: (mode, text) for path, text in files.items()})
        self.refs[new_branch or branch] = self._commit(tree, [parent], message)

    def files(self, ref):
        return self.trees[self.commits[self.refs.get(ref, ref)]["tree"]]

    def read(self, path, ref="main"):
        return self.files(ref).get(path, (None, None))[1]

    def branches(self):
        return sorted(self.refs)

    def pulls(self):
        return [self.pull(number + 1) for number in range(len(self._pulls))]

    def pull(self, number):
        pull = self._pulls[number - 1]
        if pull["state"] == "open":
            pull["head"]["sha"] = self.refs.get(pull["head"]["ref"], pull["head"]["sha"])
        return pull

    def close(self, number):
        pull = self.pull(number)
        pull["state"] = "closed"
        del self.refs[pull["head"]["ref"]]

    def merge(self, number):
        pull = self.pull(number)
        base, head = self.refs[pull["base"]["ref"]], pull["head"]["sha"]
        fork = next(sha for sha in self._history(head) if sha in self._history(base))
        changed = dict(self.files(head).items() - self.files(fork).items())
        merge = self._commit(self._tree(self.files(base) | changed), [base, head], pull["title"])
        self.refs[pull["base"]["ref"]] = merge
        pull.update(state="closed", merged_at="2026-01-02T00:00:00Z")

    def open(self, head, title="Theirs", body=None, base="main", draft=False, fork=False):
        number = len(self._pulls) + 1
        sha = self.refs.get(head, self.refs["main"])
        self._pulls.append(
            {"number": number, "node_id": f"PR_{number}", "state": "open", "merged_at": None}
            | {"title": title, "body": body, "draft": draft}
            | {"html_url": f"{self.url}/{self.name}/pull/{number}"}
            | {"head": {"ref": head, "sha": sha, "repo": {"id": 2 if fork else 1}}}
            | {"base": {"ref": base, "repo": {"id": 1}}}
        )
        return self._pulls[-1]

    def _tree(self, files):
        sha = _sha("tree", json.dumps(files, sort_keys=True))
        self.trees[sha] = files
        return sha

    def _commit(self, tree, parents, message):
        sha = _sha("commit", f"{len(self.commits)}")
        self.commits[sha] = {"tree": tree, "parents": parents, "message": message}
        return sha

    def _history(self, sha):
        return [sha, *(s for parent in self.commits[sha]["parents"] for s in self._history(parent))]

    # The API.

    def handle(self, method, target, headers, body):
        path, query = urlsplit(target).path, dict(parse_qsl(urlsplit(target).query))
        if headers["Authorization"] != f"Bearer {self.token}":
            raise Answer(401, "Bad credentials")
        if method != "GET":
            self._count_write()
        if path == ("/api/graphql" if self.prefix else "/graphql"):
            self._arrive("graphql", body)
            assert "markPullRequestReadyForReview(input: {pullRequestId: $id})" in body["query"]
            self.pull(int(body["variables"]["id"].removeprefix("PR_")))["draft"] = False
            return 200, {"data": {}}, {}
        assert headers["X-GitHub-Api-Version"] == (None if self.prefix else VERSION)
        for name in _OPERATIONS:
            described = operation(name)
            match = re.fullmatch(self.prefix + described.pattern, path)
            if match and described.method == method:
                described.check(query, body)
                self._arrive(name, body)
                owner, repository, *rest = map(unquote, match.groups())
                if f"{owner}/{repository}" != self.name:
                    raise Answer(404, "Not Found")
                self._headers = {}
                given = getattr(self, f"_{name.replace('.', '_')}")(*rest, **query, **body or {})
                return 201 if method == "POST" else 200, described.answer(given), self._headers
        raise AssertionError(f"The description has no {method} {path}")

    def _count_write(self):
        now = self.clock()
        self._written_at = [at for at in self._written_at if at > now - 60]
        if len(self._written_at) >= 80:
            self.requests.append(("limited", None))
            raise Answer(403, "You have exceeded a secondary rate limit.", {"retry-after": "60"})
        self._written_at.append(now)

    def _arrive(self, name, body):
        self.requests.append((name, body))
        if self.before.get(name):
            event = self.before[name].pop(0)
            if isinstance(event, Answer):
                raise event
            event()

    def _repos_get(self):
        return {"default_branch": "main", **self.allows}

    def _repos_compare_commits(self, both):
        base, head = (set(self._history(sha)) for sha in both.split("..."))
        return {"total_commits": len(head - base)}

    def _git_get_ref(self, ref):
        if (sha := self.refs.get(ref.removeprefix("heads/"))) is None:
            raise Answer(404, "Not Found")
        return {"ref": f"refs/{ref}", "object": {"sha": sha}}

    def _git_get_commit(self, sha):
        commit = self.commits[sha]
        parents = [{"sha": parent} for parent in commit["parents"]]
        return commit | {"sha": sha, "tree": {"sha": commit["tree"]}, "parents": parents}

    def _git_get_tree(self, sha):
        entries, folders = [], {}
        for path, (mode, text) in self.trees[sha].items():
            name, _, rest = path.partition("/")
            if rest:
                folders.setdefault(name, {})[rest] = mode, text
            else:
                entries.append({"path": name, "mode": mode, "sha": _sha("blob", text)})
        entries += [{"path": n, "mode": "040000", "sha": self._tree(f)} for n, f in folders.items()]
        return {"sha": sha, "truncated": False, "tree": entries}

    def _git_create_tree(self, base_tree, tree):
        added = {entry["path"]: (entry["mode"], entry["content"]) for entry in tree}
        return self._git_get_tree(self._tree(self.trees[base_tree] | added))

    def _git_create_commit(self, message, tree, parents):
        return self._git_get_commit(self._commit(tree, parents, message))

    def _git_create_ref(self, ref, sha):
        if self.refs.setdefault(ref.removeprefix("refs/heads/"), sha) != sha:
            raise Answer(422, "Reference already exists")
        return self._git_get_ref(ref.removeprefix("refs/"))

    def _pulls_list(self, state, page, per_page=30, head=None):
        found = [p for p in reversed(self.pulls()) if state in ("all", p["state"])]
        if head:
            found = [p for p in found if head == f"acme:{p['head']['ref']}" and _is_own(p)]
        size = min(int(per_page), self.page_size)
        if len(found) > int(page) * size:
            link = self.next_link or f"{self.url}/repositories/1/pulls?page={int(page) + 1}"
            self._headers["Link"] = f'<{link}>; rel="next"'
        return found[(int(page) - 1) * size :][:size]

    def _pulls_get(self, number):
        return self.pull(int(number))

    def _pulls_create(self, head, base, title, body, draft=False):
        fault = None
        if draft and not self.has_drafts:
            fault = "Draft pull requests are not supported in this repository."
        if any(
            p["head"]["ref"] == head and p["state"] == "open" for p in filter(_is_own, self._pulls)
        ):
            fault = f"A pull request already exists for acme:{head}."
        if fault or head not in self.refs or len(body) > 65_536 or len(title) > 256:
            raise Answer(422, "Validation Failed", errors=[{"code": "custom", "message": fault}])
        return self.open(head, title, body, base, draft)

    def _pulls_update(self, number, **fields):
        self.pull(int(number)).update(fields)
        return self.pull(int(number))

    def _pulls_merge(self, number, sha, merge_method):
        pull = self.pull(int(number))
        allowed = any(flag.startswith(f"allow_{merge_method}") for flag in self.allows)
        if pull["draft"] or pull["state"] != "open" or not allowed:
            raise Answer(405, "Pull Request is not mergeable")
        if merge_method == "merge" and self.requires_linear_history:
            raise Answer(405, "This branch must not contain merge commits.")
        if sha != pull["head"]["sha"]:
            raise Answer(409, "Head branch was modified. Review and try the merge again.")
        self.merge(int(number))
        return {"merged": True}


def _is_own(pull):
    return pull["head"]["repo"]["id"] == 1


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        github, data = self.server.github, self.rfile.read(int(self.headers["Content-Length"] or 0))
        try:
            reply = github.handle(self.command, self.path, self.headers, json.loads(data or "null"))
        except Answer as answer:
            reply = answer.reply
        except Exception:
            github.violations.append(traceback.format_exc())
            reply = 400, {"message": github.violations[-1]}, {}
        status, body, headers = reply
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_GET = do_POST = do_PUT = do_PATCH = _serve

    def log_message(self, *_):
        pass


@pytest.fixture
def github(monkeypatch):
    with LoopbackGitHub() as server:
        monkeypatch.setenv("REHEARSAL_FORGE_TOKEN", server.token)
        yield server
