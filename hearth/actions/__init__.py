"""What people and programs do outside chat. The command line, the console and the APIs all call these."""
