"""Offer the control plane's ports on each host's own loopback, so that no route is needed."""

import asyncio
import ctypes
import socket
from concurrent.futures import ThreadPoolExecutor

import relay
from dataplane.namespaces import namespace
from settings import PORT, RACKS

CLONE_NEWNET = 0x40000000


def listen(host, port):
    """This moves the calling thread. A socket stays in the namespace where it was made."""
    with open(f"/run/netns/{namespace(host)}") as file:
        if ctypes.CDLL(None).setns(file.fileno(), CLONE_NEWNET):
            raise OSError(f"cannot enter {file.name}")
    return socket.create_server(("127.0.0.1", port))


async def main():
    with ThreadPoolExecutor(1) as thread:
        for host in (*RACKS, "outside"):
            for port in PORT.values():
                listener = thread.submit(listen, host, port).result()
                await asyncio.start_server(relay.to(port), sock=listener)
    await asyncio.Event().wait()


asyncio.run(main())
