"""The gRPC server: who may use it, what it keeps between calls, and each call's handler."""
