from synctop.cli.main import main

main()
