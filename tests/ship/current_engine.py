#!/usr/bin/env python3
"""Runs cmdstat's tables and queries on a recent engine of ClickHouse, as embedded in chdb.

chdb takes 1 GB, so tests/run leaves this out. Run it with a Python that has the current chdb, and
with one that has chdb==3.0.1, whose engine is 24.8.4:

    cargo build && python tests/ship/current_engine.py [target/debug/cmdstat]
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from chdb.session import Session

CMDSTAT = Path(sys.argv[1] if sys.argv[1:] else "target/debug/cmdstat").resolve()
OUTPUT_SETTINGS = [
    "enable_named_columns_in_function_tuple",
    "output_format_json_named_tuples_as_objects",
    "output_format_json_quote_64bit_integers",
    "output_format_json_array_of_rows",
]
HOSTS = ["one", "it's \\ two"]


def serve(engine: Session) -> str:
    """Puts ClickHouse's HTTP interface, as far as cmdstat uses it, before the engine."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            settings = dict(parse_qsl(urlsplit(self.path).query))
            del settings["wait_end_of_query"]
            start = settings.pop("query", "")
            if settings:
                listed = ", ".join(f"{name} = '{value}'" for name, value in settings.items())
                start = start.replace(" FORMAT ", f" SETTINGS {listed} FORMAT ")
            body = self.rfile.read(int(self.headers["Content-Length"])).decode()
            try:
                status, answer = 200, engine.query(f"{start}\n{body}", "JSONEachRow").bytes()
            except RuntimeError as error:
                status, answer = 500, str(error).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

        def log_message(self, format: str, *args: Any) -> None:
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def cmdstat(*args: str, lines: str = "") -> str:
    return subprocess.run(
        [CMDSTAT, *args], input=lines, text=True, stdout=subprocess.PIPE, check=True
    ).stdout


def report(*args: str) -> dict[str, Any]:
    whole = json.loads(cmdstat("report", "--format", "json", "--by", "service", *args))
    return {part: whole[part] for part in ["totals", "other", "commands"]}


def collect(host: str) -> None:
    """Leaves a directory, named as the host, with 300 calls in its history."""
    events = (
        {
            "command": f'SELECT "it\'s 表" FROM t{at % 7} WHERE id = {at}',
            "duration_ms": (at + len(host)) ** 2 / 7,
            "rows": at,
            "service": host,
            "counters": {"blocks": at, "none": 0},
            **({"error": f"4000{at % 3}"} if at % 10 == 0 else {}),
        }
        for at in range(300)
    )
    command = [str(CMDSTAT), "collect", "--listen", "127.0.0.1:0", "--dir", host]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as collector:
        try:
            assert collector.stderr
            said = next(line for line in collector.stderr if "listening on " in line)
            address = said.split("listening on ")[1].split(",")[0]
            cmdstat("send", "--to", address, lines="\n".join(map(json.dumps, events)))
            deadline = time.monotonic() + 30
            while report("--dir", host)["totals"]["calls"] < 300:
                assert time.monotonic() < deadline, "the events were not counted"
                time.sleep(0.1)
        finally:
            collector.terminate()


def check(engine: Session) -> None:
    fleet = ["--clickhouse", serve(engine)]
    for host in HOSTS:
        collect(host)
        cmdstat("ship", "--once", "--dir", host, "--host", host, *fleet)
    assert report(*fleet) == report(*HOSTS)

    rows = report("--by", "host", *fleet)["commands"]
    assert len(rows) == 14 and all(row["host"] == row["service"] for row in rows)

    # Everything is sent twice, and still counts once.
    engine.query("SYSTEM STOP MERGES")
    engine.query("TRUNCATE TABLE cmdstat.periods")
    for host in HOSTS * 2:
        cmdstat("ship", "--once", "--dir", host, "--host", host, *fleet)
        assert report("--host", host, "--since", "1h", *fleet) == report(host)
    assert report(*fleet) == report(*HOSTS)

    # The readers understand the answers however a profile has them written.
    for value in [1, 0]:
        for name in OUTPUT_SETTINGS:
            engine.query(f"SET {name} = {value}")
        assert report(*fleet) == report(*HOSTS)

    # A repair gets through to a table that deduplicates inserts, as a replicated one does.
    engine.query("SYSTEM START MERGES")
    engine.query("ALTER TABLE cmdstat.samples MODIFY SETTING non_replicated_deduplication_window=9")
    for _ in range(2):
        engine.query("ALTER TABLE cmdstat.samples DELETE WHERE 1 SETTINGS mutations_sync = 1")
        for host in HOSTS:
            cmdstat("ship", "--once", "--dir", host, "--host", host, *fleet)
        assert report(*fleet) == report(*HOSTS)

    # With no cluster at hand, its statements can only be parsed.
    for statement in cmdstat("ship", "--print-schema", "--cluster", "main").split(";\n")[:-1]:
        engine.query(f"EXPLAIN AST {statement}")
    print("passed on ClickHouse", engine.query("SELECT version()", "TSV").data().strip())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        # chdb reads a config.xml in the current folder.
        os.chdir(folder)
        with Session("engine") as session:
            check(session)
