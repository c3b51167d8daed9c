"""PD-LTS as published (Mao, Yan, Ma and He, CVPR 2024). Needs PyTorch."""
