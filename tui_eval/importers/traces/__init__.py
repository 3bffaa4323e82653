"""Read OTLP and Langfuse traces: files to spans, and each trace's spans to a case and a reply."""
