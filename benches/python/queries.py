"""The cost of a Django query, on three connections of one process. It answers as events.py does."""

import sys
import time
from collections.abc import Sequence

import cmdstat
import django
from django.conf import settings
from django.db import connections
from opentelemetry.instrumentation.psycopg import PsycopgInstrumentor
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

QUERIES = 1000


class Discard(SpanExporter):
    """Counts spans. A real exporter would also encode and send them."""

    spans = 0

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        self.spans += len(spans)
        return SpanExportResult.SUCCESS


database = {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres"}
settings.configure(
    INSTALLED_APPS=["cmdstat.django"],
    DATABASES={alias: dict(database) for alias in ("default", "cmdstat", "opentelemetry")},
)
django.setup()
exporter, provider = Discard(), TracerProvider()
provider.add_span_processor(BatchSpanProcessor(exporter))

connections["default"].connect()
connections["cmdstat"].connect()
# It traces the connections that open from now on.
PsycopgInstrumentor().instrument(tracer_provider=provider)
connections["opentelemetry"].connect()
for alias in ("default", "opentelemetry"):
    connections[alias].execute_wrappers.clear()
provider.force_flush()

for line in sys.stdin:
    connection = connections[line.strip()]
    spans, events = exporter.spans, cmdstat.stats().events
    started = time.process_time_ns()
    with cmdstat.tags(route="/carts/<int:cart>/"):
        for number in range(QUERIES):
            with connection.cursor() as cursor:
                cursor.execute("SELECT %s", [number])
                cursor.fetchone()
    provider.force_flush()
    cmdstat.flush()
    print((time.process_time_ns() - started) / QUERIES, flush=True)
    assert exporter.spans - spans == QUERIES * (connection.alias == "opentelemetry")
    assert cmdstat.stats().events - events == QUERIES * (connection.alias == "cmdstat")
print(cmdstat.stats().events)
