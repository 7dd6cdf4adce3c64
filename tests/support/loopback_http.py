"""A server on loopback that notes each request and gives one answer. It can play a proxy too."""

import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

OK = b"HTTP/1.0 200 OK\r\n\r\n{}"


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        self.server.bodies.append(self.rfile.read(int(self.headers["Content-Length"] or 0)))
        self.server.requests.append((self.command, self.path, self.headers["Authorization"]))
        if self.server.answer is None:
            self.rfile.read()  # until the client gives up
        else:
            self.wfile.write(self.server.answer)

    do_GET = do_POST = do_CONNECT = _serve


@contextmanager
def serving(answer=OK, certificate=None):
    """`answer` is the raw bytes, or None for silence. With a certificate, it speaks TLS."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.answer, server.requests, server.bodies = answer, [], []
        server.url = f"{'https' if certificate else 'http'}://127.0.0.1:{server.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, certificate.with_suffix(".key"))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def self_signed(folder, name="IP:127.0.0.1"):
    certificate = folder / "server.pem"
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-nodes", "-subj", "/CN=test", "-addext", f"subjectAltName={name}"]
    command += ["-out", certificate, "-keyout", certificate.with_suffix(".key")]
    subprocess.run(command, check=True, capture_output=True)
    return certificate


def isolate(monkeypatch, folder):
    """No proxy or certificates from the machine, and a ~/.netrc with a login for every host."""
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy", "ssl_cert_file"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    (folder / ".netrc").write_text("default login me password hunter2\n")
    monkeypatch.setenv("NETRC", str(folder / ".netrc"))
