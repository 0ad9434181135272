// Sets up OpenTelemetry before the shop loads. The OTEL_* variables say where spans go, and how.

const jsonExporter = require("@opentelemetry/exporter-trace-otlp-http");
const protobufExporter = require("@opentelemetry/exporter-trace-otlp-proto");
const { registerInstrumentations } = require("@opentelemetry/instrumentation");
const { HttpInstrumentation } = require("@opentelemetry/instrumentation-http");
const { PgInstrumentation } = require("@opentelemetry/instrumentation-pg");
const { detectResources, envDetector } = require("@opentelemetry/resources");
const { BatchSpanProcessor, NodeTracerProvider } = require("@opentelemetry/sdk-trace-node");

const isJson = process.env.OTEL_EXPORTER_OTLP_PROTOCOL === "http/json";
const { OTLPTraceExporter } = isJson ? jsonExporter : protobufExporter;
const provider = new NodeTracerProvider({
  resource: detectResources({ detectors: [envDetector] }),
  spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())],
});
provider.register();
registerInstrumentations({
  instrumentations: [
    new HttpInstrumentation(),
    // This puts the bind values into the spans, where the relay must leave them.
    new PgInstrumentation({ enhancedDatabaseReporting: true }),
  ],
});
process.once("beforeExit", () => provider.shutdown());
