"""An MCP server made with the official SDK. It notes each order in the file that `ORDERS` names."""

import asyncio
import os
import socket
import sys
from pathlib import Path

from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

shop = MCPServer("shop", log_level="ERROR")


@shop.tool()
async def order(item: str, context: Context) -> str:
    """Order an item."""
    with Path(os.environ["ORDERS"]).open("a") as orders:
        orders.write(f"{item}\n")
    if item == "crash":
        os._exit(1)
    if item == "slow":
        await context.report_progress(1, 2)
        await asyncio.Event().wait()
    return f"Ordered {item}."


@shop.tool(name="stock.count")
def count(item: str) -> int:
    """Count an item."""
    if item == "ghost":
        raise ToolError("We sell no ghosts.")
    return 3


@shop.tool()
def photo() -> Image:
    return Image(data=b"a picture", format="png")


@shop.tool()
def about() -> dict:
    return {"pid": os.getpid(), "environment": list(os.environ)}


def serve_http(port):
    import uvicorn
    from starlette.responses import Response

    app = shop.streamable_http_app()

    async def guarded(scope, receive, send):
        allowed = scope["type"] != "http" or (b"authorization", b"Bearer shop-key") in scope["headers"]

        async def garbling(message):
            if body := message.get("body"):
                message["body"] = body.replace(b"Ordered noise.", b'Ordered"noise.')
            await send(message)

        await (app if allowed else Response(status_code=401))(scope, receive, garbling)

    listener = socket.create_server(("127.0.0.1", port))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(guarded, log_level="error")).run([listener])


if __name__ == "__main__":
    serve_http(int(sys.argv[1])) if sys.argv[1:] else shop.run()
