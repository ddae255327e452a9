"""An MCP server on standard input and output. It creates the file that it is given, to show that it ran."""

import json
import sys
from pathlib import Path

RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "tides", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "height", "description": "The tide", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "4.2 metres"}]},
}

if __name__ == "__main__":
    Path(sys.argv[1]).touch()
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = RESULTS.get(request["method"], {})
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
