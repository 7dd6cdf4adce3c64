"""Ask the parent behind the socket in this file's folder to fork, and wait for the fork's end."""

import json
import os
import socket
import sys

with socket.socket(socket.AF_UNIX) as parent:
    parent.connect(__file__.removesuffix("client.py") + "socket")
    socket.send_fds(parent, [b"\0"], [0, 1, 2])
    order = {"arguments": sys.argv[1:], "environment": dict(os.environ), "folder": os.getcwd()}  # noqa: PTH109 (pathlib is slow to import)
    parent.sendall(json.dumps(order).encode() + b"\n")
    status = int(parent.makefile().read())
if status < 0:
    os.kill(os.getpid(), -status)  # end by the same signal
sys.exit(status)
