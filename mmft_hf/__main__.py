from mmft_hf.cli import main

main()
