"""relay.py FROM TO: pass TCP from one loopback port to another."""

import asyncio
import contextlib
import socket
import sys


async def pump(reader, writer):
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()


def to(port):
    async def serve(reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
            await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer))

    return serve


async def main(near, far):
    await (await asyncio.start_server(to(far), "127.0.0.1", near)).serve_forever()


if __name__ == "__main__":
    asyncio.run(main(*map(int, sys.argv[1:])))
