//! Reads the dictionary of tensors that PyTorch 2.8 and older pickle into a program.
//!
//! A pickle is a stack program that may call anything. Nothing is called here: the few calls that
//! describe a tensor are recognised by name, and any other gives an opaque object.

use opsmith_runtime::{Result, bail, error};
use rustc_hash::FxHashMap;

use super::schema::{STRIDED, Size, TensorMeta};
use crate::loops::MAX_RANK;

/// Each dtype's storage class or name, with the export schema's number for it.
const DTYPES: [(&str, i64); 15] = [
    ("torch.ByteStorage", 1),
    ("torch.CharStorage", 2),
    ("torch.ShortStorage", 3),
    ("torch.IntStorage", 4),
    ("torch.LongStorage", 5),
    ("torch.HalfStorage", 6),
    ("torch.FloatStorage", 7),
    ("torch.DoubleStorage", 8),
    ("torch.ComplexFloatStorage", 10),
    ("torch.ComplexDoubleStorage", 11),
    ("torch.BoolStorage", 12),
    ("torch.BFloat16Storage", 13),
    ("torch.uint16", 28),
    ("torch.uint32", 34),
    ("torch.uint64", 35),
];

/// What a dictionary holds under a name.
#[derive(Clone)]
pub(super) enum Described {
    /// The key of its storage, and how it views that.
    Tensor(String, TensorMeta),
    /// A tensor that is fake or on the meta device.
    WithoutData,
    Other,
}

/// Objects refer to each other by position, so sharing and nesting cost nothing.
#[derive(Clone)]
enum Object {
    Opaque,
    Int(i64),
    Text(String),
    Global(String),
    Tuple(Vec<usize>),
    /// Keys and values in turn.
    Dictionary(Vec<usize>),
    Tensor(Box<Described>),
}

#[derive(Default)]
struct Machine<'a> {
    rest: &'a [u8],
    objects: Vec<Object>,
    stack: Vec<usize>,
    marks: Vec<usize>,
    memo: FxHashMap<usize, usize>,
}

/// The entries of a pickled dictionary.
pub(super) fn tensors(pickle: &[u8]) -> Result<Vec<(String, Described)>> {
    let mut machine = Machine {
        rest: pickle,
        ..Machine::default()
    };
    loop {
        let position = pickle.len() - machine.rest.len();
        match machine.take(1) {
            Some(b".") => break,
            code => code.and_then(|code| machine.step(code[0])),
        }
        .ok_or_else(|| error!("the pickle cannot be read at byte {position}"))?;
    }
    let objects = &machine.objects;
    let Some(Object::Dictionary(items)) = machine.stack.last().map(|&top| &objects[top]) else {
        bail!("the pickle does not hold a dictionary");
    };
    let entry = |pair: &[usize]| match (&objects[pair[0]], &objects[pair[1]]) {
        (Object::Text(name), Object::Tensor(tensor)) => Some((name.clone(), (**tensor).clone())),
        (Object::Text(name), _) => Some((name.clone(), Described::Other)),
        _ => None,
    };
    Ok(items.chunks_exact(2).filter_map(entry).collect())
}

impl<'a> Machine<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..count)
    }

    /// A little-endian number of at most eight bytes.
    fn unsigned(&mut self, count: usize) -> Option<usize> {
        let mut bytes = [0; 8];
        bytes.get_mut(..count)?.copy_from_slice(self.take(count)?);
        usize::try_from(u64::from_le_bytes(bytes)).ok()
    }

    fn signed(&mut self, count: usize) -> Option<i64> {
        let spare = 64 - 8 * count.clamp(1, 8);
        Some((self.unsigned(count)? as i64) << spare >> spare)
    }

    fn line(&mut self) -> Option<&'a str> {
        let length = self.rest.iter().position(|&byte| byte == b'\n')?;
        str::from_utf8(&self.take(length + 1)?[..length]).ok()
    }

    fn pop(&mut self, count: usize) -> Option<Vec<usize>> {
        Some(self.stack.split_off(self.stack.len().checked_sub(count)?))
    }

    fn pop_to_mark(&mut self) -> Option<Vec<usize>> {
        let mark = self.marks.pop()?;
        self.pop(self.stack.len().checked_sub(mark)?)
    }

    fn add(&mut self, object: Object) -> usize {
        self.objects.push(object);
        self.objects.len() - 1
    }

    /// Follows one opcode of protocol 2, which is what `torch.save` writes.
    fn step(&mut self, code: u8) -> Option<()> {
        let object = match code {
            0x80 => return self.take(1).map(drop),
            // A storage's persistent id stands for the storage.
            b'Q' => return Some(()),
            b'(' => {
                self.marks.push(self.stack.len());
                return Some(());
            }
            b'q' | b'r' => {
                let key = self.unsigned(if code == b'q' { 1 } else { 4 })?;
                self.memo.insert(key, *self.stack.last()?);
                return Some(());
            }
            b'h' | b'j' => {
                let key = self.unsigned(if code == b'h' { 1 } else { 4 })?;
                self.stack.push(*self.memo.get(&key)?);
                return Some(());
            }
            b's' | b'u' => {
                let items = if code == b's' {
                    self.pop(2)?
                } else {
                    self.pop_to_mark()?
                };
                if let Object::Dictionary(entries) = &mut self.objects[*self.stack.last()?] {
                    entries.extend(items);
                }
                return Some(());
            }
            // A list's items and an object's attributes do not matter.
            b'a' | b'b' => return self.pop(1).map(drop),
            b'e' => return self.pop_to_mark().map(drop),
            b'R' | 0x81 => {
                let call = self.pop(2)?;
                let result = self
                    .call(call[0], call[1])
                    .unwrap_or_else(|| self.add(Object::Opaque));
                self.stack.push(result);
                return Some(());
            }
            b'N' | b']' | 0x88 | 0x89 => Object::Opaque,
            b'G' => self.take(8).map(|_| Object::Opaque)?,
            b'K' => Object::Int(self.unsigned(1)? as i64),
            b'M' => Object::Int(self.unsigned(2)? as i64),
            b'J' => Object::Int(self.signed(4)?),
            0x8a => Object::Int(self.unsigned(1).and_then(|count| self.signed(count))?),
            b'X' => {
                let length = self.unsigned(4)?;
                Object::Text(String::from_utf8_lossy(self.take(length)?).into_owned())
            }
            b'c' => Object::Global(format!("{}.{}", self.line()?, self.line()?)),
            b'}' => Object::Dictionary(Vec::new()),
            b')' => Object::Tuple(Vec::new()),
            0x85..=0x87 => Object::Tuple(self.pop(usize::from(code - 0x84))?),
            b't' => Object::Tuple(self.pop_to_mark()?),
            _ => return None,
        };
        let object = self.add(object);
        self.stack.push(object);
        Some(())
    }

    fn global(&self, object: usize) -> Option<&str> {
        match &self.objects[object] {
            Object::Global(name) => Some(name),
            _ => None,
        }
    }

    fn tuple(&self, object: usize) -> Option<&[usize]> {
        match &self.objects[object] {
            Object::Tuple(items) => Some(items),
            _ => None,
        }
    }

    /// What a call stands for, if it is one that is known.
    fn call(&mut self, mut function: usize, mut arguments: usize) -> Option<usize> {
        // A tensor with Python attributes is wrapped in a call that names its class.
        if let ("torch._tensor._rebuild_from_type_v2", &[inner, class, given, _]) =
            (self.global(function)?, self.tuple(arguments)?)
            && self.global(class)? == "torch.Tensor"
        {
            (function, arguments) = (inner, given);
        }
        let object = match (self.global(function)?, self.tuple(arguments)?) {
            ("collections.OrderedDict", []) => Object::Dictionary(Vec::new()),
            (
                "torch._utils._rebuild_parameter" | "torch._utils._rebuild_parameter_with_state",
                &[data, ..],
            ) => return Some(data),
            (
                "torch._utils._rebuild_meta_tensor_no_storage"
                | "torch._export.serde.serialize._reconstruct_fake_tensor",
                _,
            ) => Object::Tensor(Box::new(Described::WithoutData)),
            // One more argument would mark the tensor as negated or conjugated.
            ("torch._utils._rebuild_tensor_v2", &[storage, offset, sizes, strides, _, _]) => self
                .tensor(
                storage,
                [offset, sizes, strides],
                *self.tuple(storage)?.get(1)?,
            )?,
            (
                "torch._utils._rebuild_tensor_v3",
                &[storage, offset, sizes, strides, _, _, dtype],
            ) => self.tensor(storage, [offset, sizes, strides], dtype)?,
            _ => return None,
        };
        Some(self.add(object))
    }

    fn tensor(
        &self,
        storage: usize,
        [offset, sizes, strides]: [usize; 3],
        dtype: usize,
    ) -> Option<Object> {
        let size = |&object: &usize| match self.objects[object] {
            Object::Int(value) => Some(Size::Constant(value)),
            _ => None,
        };
        let list = |object| {
            self.tuple(object)
                .filter(|items| items.len() <= MAX_RANK)?
                .iter()
                .map(size)
                .collect::<Option<_>>()
        };
        let Object::Text(key) = &self.objects[*self.tuple(storage)?.get(2)?] else {
            return None;
        };
        let meta = TensorMeta {
            dtype: DTYPES
                .iter()
                .find(|row| Some(row.0) == self.global(dtype))?
                .1,
            sizes: list(sizes)?,
            strides: list(strides)?,
            storage_offset: size(&offset)?,
            layout: STRIDED,
        };
        Some(Object::Tensor(Box::new(Described::Tensor(
            key.clone(),
            meta,
        ))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `pickle.dumps({"x": Call()}, 2)`, where `Call` reduces to `os.getcwd()`.
    const CALL: &[u8] = b"\x80\x02}q\x00X\x01\x00\x00\x00xq\x01cposix\ngetcwd\nq\x02)Rq\x03s.";

    #[test]
    fn an_unknown_call_is_no_tensor() {
        assert!(matches!(&tensors(CALL).unwrap()[..], [(name, Described::Other)] if name == "x"));
    }

    #[test]
    fn a_tensor_on_the_meta_device_has_no_data() {
        let pickle = b"\x80\x02}X\x01\x00\x00\x00xctorch._utils\n_rebuild_meta_tensor_no_storage\n\
            (ctorch\nfloat32\nK\x02\x85K\x01\x85\x89tRs.";
        assert!(matches!(
            &tensors(pickle).unwrap()[..],
            [(_, Described::WithoutData)]
        ));
    }

    #[test]
    fn a_truncated_pickle_is_an_error() {
        assert!((0..CALL.len()).all(|length| tensors(&CALL[..length]).is_err()));
    }
}
