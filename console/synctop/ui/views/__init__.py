"""One file a view. Each has `draw(box, scene, page)`."""
