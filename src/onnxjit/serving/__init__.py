"""A model behind the Open Inference Protocol. `app` and `server` need the extra `serve`."""
