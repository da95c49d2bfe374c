from ugac_med.cli import main

main()
