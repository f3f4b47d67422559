"""Adapters to MCP, agent frameworks and OpenTelemetry. They translate, and hold no rules."""
