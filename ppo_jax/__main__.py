from ppo_jax.cli.main import main

main()
