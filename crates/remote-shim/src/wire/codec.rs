//! Fields as bytes: little-endian numbers, and lists with their length in front.

use alloc::vec::Vec;

/// Something with one spelling in bytes.
pub trait Field: Sized {
    /// Appends it.
    fn put(&self, out: &mut Vec<u8>);

    /// Takes it from the front of `bytes`.
    fn take(bytes: &mut &[u8]) -> Option<Self>;

    /// Appends each in turn.
    fn put_all(items: &[Self], out: &mut Vec<u8>) {
        items.iter().for_each(|item| item.put(out));
    }

    /// Takes this many. A false count costs nothing: the list grows only as its items are found.
    fn take_all(count: usize, bytes: &mut &[u8]) -> Option<Vec<Self>> {
        (0..count).map(|_| Self::take(bytes)).collect()
    }

    /// Its bytes, after their count.
    fn frame(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(512);
        0u32.put(&mut out);
        self.put(&mut out);
        let length = (out.len() - 4) as u32;
        out[..4].copy_from_slice(&length.to_le_bytes());
        out
    }

    /// Reads a frame's contents, which must hold nothing more.
    fn decode(mut bytes: &[u8]) -> Option<Self> {
        Self::take(&mut bytes).filter(|_| bytes.is_empty())
    }
}

macro_rules! numbers {
    ($($kind:ty),*) => {$(
        impl Field for $kind {
            fn put(&self, out: &mut Vec<u8>) {
                out.extend_from_slice(&self.to_le_bytes());
            }

            fn take(bytes: &mut &[u8]) -> Option<Self> {
                let (mine, rest) = bytes.split_first_chunk()?;
                *bytes = rest;
                Some(Self::from_le_bytes(*mine))
            }
        }
    )*};
}
numbers!(i32, u32, u64);

/// A kernel's parameters can be thousands of bytes, so lists of these are copied whole.
impl Field for u8 {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(*self);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        bytes.split_off_first().copied()
    }

    fn put_all(items: &[Self], out: &mut Vec<u8>) {
        out.extend_from_slice(items);
    }

    fn take_all(count: usize, bytes: &mut &[u8]) -> Option<Vec<Self>> {
        bytes.split_off(..count).map(Vec::from)
    }
}

impl<T: Field, const N: usize> Field for [T; N] {
    fn put(&self, out: &mut Vec<u8>) {
        T::put_all(self, out);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        T::take_all(N, bytes)?.try_into().ok()
    }
}

impl<T: Field> Field for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        (self.len() as u32).put(out);
        T::put_all(self, out);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        T::take_all(u32::take(bytes)? as usize, bytes)
    }
}

/// Defines a struct whose fields are written in order.
macro_rules! record {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $kind:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq)]
        pub struct $name { $($(#[$field_doc])* pub $field: $kind,)* }

        impl Field for $name {
            fn put(&self, out: &mut Vec<u8>) {
                $(self.$field.put(out);)*
            }

            fn take(bytes: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: Field::take(bytes)?,)* })
            }
        }
    };
}
pub(super) use record;

/// Defines an enum that is written as a tag, and then its fields in order.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident {
        $($(#[$case_doc:meta])* $tag:literal $case:ident { $($field:ident: $kind:ty),* },)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq)]
        #[allow(missing_docs, reason = "fields are named as in the call of CUDA's that they feed")]
        pub enum $name { $($(#[$case_doc])* $case { $($field: $kind),* },)* }

        impl $name {
            /// What to call it in a message.
            pub fn name(&self) -> &'static str {
                match self { $(Self::$case { .. } => stringify!($case),)* }
            }
        }

        impl Field for $name {
            fn put(&self, out: &mut Vec<u8>) {
                match self {$(
                    Self::$case { $($field),* } => {
                        out.push($tag);
                        $($field.put(out);)*
                    }
                )*}
            }

            fn take(bytes: &mut &[u8]) -> Option<Self> {
                match u8::take(bytes)? {
                    $($tag => Some(Self::$case { $($field: Field::take(bytes)?),* }),)*
                    _ => None,
                }
            }
        }
    };
}
pub(super) use choice;
