"""The router's own spans. Sampling, queueing and sending are OpenTelemetry's; recording and encoding are lighter."""
