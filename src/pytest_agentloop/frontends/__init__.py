"""The pytest session, the command and the MCP server: parse a request, call the service."""
