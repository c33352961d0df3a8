from tok_train.cli.app import main

main()
