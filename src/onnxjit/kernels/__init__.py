"""Loop nests in the DSL. They reach tensors only through `Source` and `Sink`, never the graph."""
