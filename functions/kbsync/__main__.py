from kbsync.cli import main

main()
