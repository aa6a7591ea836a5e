from muster.gateway.cli import main

main()
