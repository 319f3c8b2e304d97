"""What the router does for its callers and operators. gRPC and HTTP are thin edges over these."""
