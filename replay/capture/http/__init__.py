"""Makes a step of each HTTP request, while anything is being recorded.

A client's transport hands its request to an `Exchange`. That asks `endpoints` whether it is a model call and
in which of the `dialects`, `request` for the input to match, and `answers` for the output to store.
`effects` says whether a replay may send it. An MCP client's tool calls are steps too, over any transport.
"""
