from accel.cli import main

main(prog_name="accel")
