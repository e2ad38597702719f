from betahat.cli.app import app

app(prog_name="betahat")
