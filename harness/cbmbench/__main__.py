from cbmbench.cli.app import main

main()
