from synctop_agent.daemon.main import main

main()
