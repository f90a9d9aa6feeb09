"""How well channels that were built on earlier days find what users chose on later ones."""
