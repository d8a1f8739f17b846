from stepsmith.cli import main

main()
