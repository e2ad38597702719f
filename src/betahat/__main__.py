from betahat.cli.app import run

run()
