"""The web page. It renders on the server, and holds no rules of its own."""
