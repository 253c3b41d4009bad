"""The HTTP layer: authentication, middleware, routes and serialization."""
