"""Networks: the torsos that a setting chooses from, and the actor and critic built on them."""
