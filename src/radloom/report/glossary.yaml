# What a high value of each feature indicates. A key lists tags, or the suffixes common to a group of families.
shape:
  morph_volume morph_vol_approx mink_volume: a large lesion
  morph_area_mesh mink_surface: a large surface area
  morph_av shape2d_pa: a large boundary relative to size, as in a small or irregular lesion
  morph_comp_1 morph_comp_2 morph_sphericity: a nearly spherical shape
  morph_sph_dispr morph_asphericity: a shape far from spherical
  morph_com: an eccentric distribution of high intensities
  morph_diam morph_diam_axial morph_diam_coronal morph_diam_sagittal shape2d_diam: a large maximum diameter
  morph_pca_maj_axis shape2d_maj_axis: a long lesion
  morph_pca_min_axis shape2d_min_axis mink_breadth: a wide lesion
  morph_pca_least_axis: a thick lesion
  morph_pca_elongation shape2d_elongation: a lesion about as wide as it is long, so not elongated
  morph_pca_flatness: a lesion about as thick as it is long, so not flat
  morph_vol_dens_aabb: a lesion that fills its bounding box
  morph_vol_dens_aee: a lesion that fills its enclosing ellipsoid
  morph_vol_dens_conv_hull: a convex shape with few concavities
  morph_area_dens_aabb morph_area_dens_aee morph_area_dens_conv_hull: a convoluted surface
  morph_integ_int: a large lesion of high intensity
  morph_moran_i: strong spatial autocorrelation of intensities
  morph_geary_c: weak spatial autocorrelation of intensities
  shape2d_area shape2d_area_approx: a large cross-section
  shape2d_perimeter: a long perimeter
  shape2d_circularity shape2d_compactness: a nearly circular contour
  shape2d_dispr: a contour far from circular
  frac_dim: a shape that fills space at every scale
  frac_dim_fit: a self-similar shape
  frac_surface_dim: a rough surface
  frac_lacunarity_2 frac_lacunarity_4 frac_lacunarity_8: a heterogeneous distribution of gaps in the shape
  mink_euler: many connected components or cavities, and few tunnels
  minkt_volume_p25 minkt_volume_p50 minkt_volume_p75: a large high-intensity subregion
  minkt_surface_p25 minkt_surface_p50 minkt_surface_p75: a high-intensity subregion with a large surface area
  minkt_breadth_p25 minkt_breadth_p50 minkt_breadth_p75: a wide or scattered high-intensity subregion
  minkt_euler_p25 minkt_euler_p50 minkt_euler_p75: a fragmented high-intensity subregion
# The families stat, ih, ivh and loc, without their prefix.
intensity:
  mean median mode rms: high overall intensity
  var sd mad rmad medad iqr diff_i10_i90: high intensity dispersion
  range: a wide intensity range
  cov qcod: high intensity dispersion relative to the average
  skew: a distribution skewed towards high intensities
  kurt: a heavy-tailed intensity distribution
  min p10 i90: a high lower end of the intensity distribution
  max p90 i10: a high upper end of the intensity distribution
  peak_loc peak_glob: an intense hot spot
  energy total_energy: a large region, or intensities far from zero
  entropy: heterogeneous intensities, spread evenly over many grey levels
  uniformity: homogeneous intensities, dominated by a few grey levels
  max_grad: a steep rise in the histogram
  min_grad: no steep fall in the histogram
  max_grad_g: a histogram that rises most steeply at a high grey level
  min_grad_g: a histogram that falls most steeply at a high grey level
  v10: few voxels near the minimum intensity
  v90: many voxels near the maximum intensity
  diff_v10_v90: few voxels near either extreme
cm:
  joint_max energy: a homogeneous texture, dominated by a few grey-level pairs
  joint_avg sum_avg auto_corr: co-occurrence of high grey levels
  joint_var: high grey-level dispersion
  joint_entr sum_entr: a heterogeneous, random texture
  diff_avg dissimilarity contrast: large grey-level differences between neighbouring voxels
  diff_var diff_entr: variable grey-level differences between neighbouring voxels
  sum_var clust_tend: clusters of similar voxels, at both low and high grey levels
  inv_diff inv_diff_norm inv_diff_mom inv_diff_mom_norm: a locally homogeneous texture
  inv_var: small but non-zero differences between neighbouring voxels
  corr info_corr2 mcc: strong dependence between neighbouring grey levels
  info_corr1: weak dependence between neighbouring grey levels
  clust_shade: clusters of markedly high intensity
  clust_prom: clusters of markedly high or low intensity
ngt:
  coarseness: a coarse texture with a low spatial rate of change
  contrast: a wide range of grey levels that change sharply
  busyness: rapid intensity changes from voxel to voxel
  complexity: many sharp changes among many grey levels
  strength: large, distinct texture primitives
# The families rlm, szm, dzm and ngl, by the catalogue's quantity, with the words of `units`.
matrix:
  small: many {small}
  large: many {large}
  low: many low-intensity {units}
  high: many high-intensity {units}
  small_low: many low-intensity {small}
  small_high: many high-intensity {small}
  large_low: many low-intensity {large}
  large_high: many high-intensity {large}
  level_nu: "{units} that share a few grey levels, or a large region"
  level_nu_norm: "{units} that share a few grey levels"
  size_nu: "{units} that are similar in {size}, or a large region"
  size_nu_norm: "{units} that are similar in {size}"
  percentage: many {units} for the region's size
  level_var: "{units} that vary in grey level"
  size_var: "{units} that vary in {size}"
  entropy: "{units} of many kinds, in grey level and {size}"
  energy: "{units} of few kinds, in grey level and {size}"
units:
  rlm: {units: uniform runs, small: short uniform runs, large: long uniform runs, size: length}
  szm: {units: uniform zones, small: small uniform zones, large: large uniform zones, size: size}
  dzm: {units: zones, small: zones near the border, large: zones far from the border, size: depth}
  ngl: {units: voxels, small: voxels dissimilar to their neighbours, large: voxels similar to their neighbours, size: dependence count}
filters:
  log recursive_log: a Laplacian of Gaussian, which enhances blobs and edges
  wavelet: a wavelet transform, high-pass along each H axis and low-pass along each L axis
  laws: a Laws kernel, which enhances edges, spots or ripples
  gabor: a Gabor filter, which enhances oriented patterns
  mean: a mean filter, which smooths
  simoncelli: a Simoncelli wavelet, which isolates one frequency band
  riesz: a Riesz transform, which enhances directional structure
  gradient: the gradient, which enhances edges
  lbp: local binary patterns, which encode each voxel by its higher-intensity neighbours
  square exponential: an intensity transform that expands high intensities
  squareroot square_root logarithm: an intensity transform that compresses high intensities
  custom: a user-defined filter
