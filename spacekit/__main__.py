from spacekit.cli import main

main()
