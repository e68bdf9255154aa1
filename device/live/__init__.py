"""`oddwatch run`. A frame goes from `camera` through `reporter` to `outlets`; `service` starts them."""
