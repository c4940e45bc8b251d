"""The MXNet engine. It runs in the engine environment, never in the driver."""
