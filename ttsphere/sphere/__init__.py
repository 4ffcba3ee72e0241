"""The equiangular cubed sphere: geometry, neighbours, ghost lines and regridding."""
