"""Where the bytes of a Space come from: a folder, git or a bundle."""
