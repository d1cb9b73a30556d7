from radloom.cli import main

main()
