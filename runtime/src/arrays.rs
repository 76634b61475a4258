//! ndarray's arrays as inputs, and tensors as its views.

use ndarray::{ArrayBase, ArrayView, ArrayViewD, ArrayViewMut, Data, DataMut, Dimension};

use crate::error::Result;
use crate::input::{Element, Input, Memory, writable};
use crate::tensor::Tensor;
use crate::{bail, error};

/// A dense copy of a view with other strides, and the view if it is to get the changes.
struct Gathered<'a, T, D> {
    values: Vec<T>,
    source: Option<ArrayViewMut<'a, T, D>>,
}

impl<T: Element, D: Dimension> Memory for Gathered<'_, T, D> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.values)
    }

    fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        self.source.is_some().then(|| writable(&mut self.values))
    }

    fn publish(&mut self) {
        let places = self.source.iter_mut().flatten();
        places.zip(&self.values).for_each(|(to, from)| *to = *from);
    }
}

impl<'a, T: Element, D: Dimension + 'a> From<ArrayView<'a, T, D>> for Input<'a> {
    fn from(view: ArrayView<'a, T, D>) -> Self {
        if let Some(values) = view.to_slice() {
            return Self::new(T::DTYPE, view.shape(), values);
        }
        let (values, source) = (view.iter().copied().collect(), None);
        Self::new(T::DTYPE, view.shape(), Gathered::<T, D> { values, source })
    }
}

impl<'a, T: Element, D: Dimension + 'a> From<ArrayViewMut<'a, T, D>> for Input<'a> {
    fn from(view: ArrayViewMut<'a, T, D>) -> Self {
        let shape = view.shape().to_vec();
        if view.is_standard_layout() {
            return Self::new(T::DTYPE, &shape, view.into_slice().unwrap_or_default());
        }
        let (values, source) = (view.iter().copied().collect(), Some(view));
        Self::new(T::DTYPE, &shape, Gathered { values, source })
    }
}

impl<'a, T: Element, S: Data<Elem = T>, D: Dimension> From<&'a ArrayBase<S, D>> for Input<'a> {
    fn from(array: &'a ArrayBase<S, D>) -> Self {
        array.view().into()
    }
}

impl<'a, T: Element, S: DataMut<Elem = T>, D: Dimension> From<&'a mut ArrayBase<S, D>>
    for Input<'a>
{
    fn from(array: &'a mut ArrayBase<S, D>) -> Self {
        array.view_mut().into()
    }
}

impl Tensor {
    /// The elements as an ndarray view. Fails unless `T` matches the dtype.
    pub fn view<T: Element>(&self) -> Result<ArrayViewD<'_, T>> {
        if T::DTYPE != self.dtype() {
            bail!("the tensor holds {}, not {}", self.dtype(), T::DTYPE);
        }
        let values = bytemuck::checked::try_cast_slice(self.bytes());
        let values = values.map_err(|_| error!("a bool of the tensor is neither 0 nor 1"))?;
        ArrayView::from_shape(self.shape(), values).map_err(|cause| error!("{cause}"))
    }
}
